# The base of the other stand-ins. It trusts what this machine trusts, so that builds can fetch packages.
FROM scratch
ADD root.tar /
COPY ca-certificates.crt /etc/ssl/certs/
ENV SSL_CERT_FILE=/etc/ssl/certs/ca-certificates.crt PIP_CERT=/etc/ssl/certs/ca-certificates.crt
