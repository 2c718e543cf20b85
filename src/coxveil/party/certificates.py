"""X.509 for the broker's mutual TLS. A certificate only opens the broker: messages are signed with the cards' keys."""

import os
import ssl
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime, timedelta, timezone
from pathlib import Path
from tempfile import TemporaryDirectory

from cryptography import x509
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from coxveil.party.address import ip_address
from coxveil_core.errors import InputError

_PEM = serialization.Encoding.PEM
_AUTHORITY_DAYS = 30 * 365
_CERTIFICATE_BYTES = 4096  # what any pipe takes without blocking, and five times what ours need
_BACKDATE = timedelta(hours=1)  # so that a slow clock accepts a new certificate


def new_key() -> str:
    key = ec.generate_private_key(ec.SECP256R1())
    return key.private_bytes(_PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()).decode()


def read_key(path: Path) -> ec.EllipticCurvePrivateKey:
    try:
        key = serialization.load_pem_private_key(path.read_bytes(), password=None)
    except (ValueError, TypeError, UnsupportedAlgorithm):
        key = None
    if not isinstance(key, ec.EllipticCurvePrivateKey):
        raise InputError(f"{path} is not a key that Coxveil wrote. Restore it from a backup.")
    return key


def new_request(name: str, key: ec.EllipticCurvePrivateKey) -> str:
    return x509.CertificateSigningRequestBuilder(_name(name)).sign(key, SHA256()).public_bytes(_PEM).decode()


def requested_key(request: str) -> ec.EllipticCurvePublicKey:
    """Only the key is taken from a request. The coordinator decides all else in the certificate."""
    try:
        parsed = x509.load_pem_x509_csr(request.encode())
        key = parsed.public_key() if parsed.is_signature_valid else None
    except (ValueError, UnsupportedAlgorithm):
        key = None
    if not isinstance(key, ec.EllipticCurvePublicKey):
        raise InputError("A card's certificate request is damaged. Ask the party for its card.yaml again.")
    return key


class Authority:
    def __init__(self, key: ec.EllipticCurvePrivateKey, certificate: str) -> None:
        self.certificate = certificate
        self._key, self._subject = key, _parse(certificate).subject

    @classmethod
    def create(cls, key: ec.EllipticCurvePrivateKey) -> "Authority":
        identifier = x509.SubjectKeyIdentifier.from_public_key(key.public_key()).digest.hex()[:16]
        name = _name(f"Coxveil authority {identifier}")
        builder = _builder(name, name, key.public_key(), _AUTHORITY_DAYS, authority=True)
        return cls(key, builder.sign(key, SHA256()).public_bytes(_PEM).decode())

    def certify_party(self, login: str, key: ec.EllipticCurvePublicKey, days: int) -> str:
        return self._sign(login, key, days, x509.ExtendedKeyUsage([ExtendedKeyUsageOID.CLIENT_AUTH]))

    def certify_broker(self, hosts: Iterable[str], key: ec.EllipticCurvePublicKey, days: int) -> str:
        names = [x509.IPAddress(ip) if (ip := ip_address(host)) else x509.DNSName(host) for host in hosts]
        usage = x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH])
        return self._sign("Coxveil broker", key, days, usage, x509.SubjectAlternativeName(names))

    def sign(self, statement: bytes) -> bytes:
        return self._key.sign(statement, ec.ECDSA(SHA256()))

    def _sign(self, name: str, key: ec.EllipticCurvePublicKey, days: int, *extensions: x509.ExtensionType) -> str:
        builder = _builder(_name(name), self._subject, key, days, authority=False)
        for extension in (x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key()), *extensions):
            builder = builder.add_extension(extension, critical=False)
        return builder.sign(self._key, SHA256()).public_bytes(_PEM).decode()


def validity(certificate: str) -> tuple[datetime, datetime]:
    parsed = _parse(certificate)
    return parsed.not_valid_before_utc, parsed.not_valid_after_utc


def signed_by_authority(authority: str, statement: bytes, signature: bytes) -> bool:
    key = _parse(authority).public_key()
    with suppress(InvalidSignature):
        if isinstance(key, ec.EllipticCurvePublicKey):
            key.verify(signature, statement, ec.ECDSA(SHA256()))
            return True
    return False


def require_own(certificate: str, authority: str, key_path: Path) -> None:
    parsed = _parse(certificate)
    if parsed.public_key() != read_key(key_path).public_key():
        raise InputError(
            f"The certificate is not for the key in {key_path}. Use the invitation with this party's name."
        )
    try:
        parsed.verify_directly_issued_by(_parse(authority))
    except (ValueError, TypeError, InvalidSignature):
        raise InputError("The certificate is not from the study's authority. Ask for the invitation again.") from None


def client_context(certificate: str, authority: str, key_path: Path) -> ssl.SSLContext:
    """Trusts the study's authority alone, and checks the broker's host name."""
    require_own(certificate, authority, key_path)
    context = ssl.create_default_context(cadata=authority)
    context.minimum_version = ssl.TLSVersion.TLSv1_3
    with _as_file(certificate) as path:
        context.load_cert_chain(path, key_path)
    return context


@contextmanager
def _as_file(certificate: str) -> Iterator[str | Path]:
    """`ssl` reads a certificate only from a file, and a container may have nowhere to write one."""
    if sys.platform == "linux":
        reader, writer = os.pipe()
        with os.fdopen(reader, "rb"):
            with os.fdopen(writer, "wb") as pipe:
                pipe.write(certificate.encode())
            yield f"/dev/fd/{reader}"
    else:
        with TemporaryDirectory() as folder:
            path = Path(folder, "certificate.pem")
            path.write_bytes(certificate.encode())
            yield path


def _parse(certificate: str) -> x509.Certificate:
    if len(text := certificate.encode()) <= _CERTIFICATE_BYTES:
        with suppress(ValueError):
            return x509.load_pem_x509_certificate(text)
    raise InputError("A certificate is damaged. Ask the coordinator for the invitation again.")


def _name(common_name: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, common_name)])


def _builder(
    subject: x509.Name, issuer: x509.Name, key: ec.EllipticCurvePublicKey, days: int, *, authority: bool
) -> x509.CertificateBuilder:
    now = datetime.now(timezone.utc)
    usage = x509.KeyUsage(
        digital_signature=not authority,
        key_cert_sign=authority,
        crl_sign=authority,
        content_commitment=False,
        key_encipherment=False,
        data_encipherment=False,
        key_agreement=False,
        encipher_only=False,
        decipher_only=False,
    )
    return (
        x509.CertificateBuilder(issuer, subject, key, x509.random_serial_number())
        .not_valid_before(now - _BACKDATE)
        .not_valid_after(now + timedelta(days=days))
        .add_extension(x509.BasicConstraints(ca=authority, path_length=0 if authority else None), critical=True)
        .add_extension(usage, critical=True)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key), critical=False)
    )
