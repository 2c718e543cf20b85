# Targets: site, keyholder, aggregator and cli. They share every layer and differ only in what they start.
# The OpenFHE wheel needs CPython 3.12, x86-64 and glibc 2.38, which means Debian 13.
ARG PYTHON_IMAGE=python:3.12-slim-trixie

FROM ${PYTHON_IMAGE} AS dependencies
ARG PIP_INDEX_URL
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1 PIP_ROOT_USER_ACTION=ignore
COPY requirements/build.txt requirements/runtime.txt /requirements/
RUN pip install --require-hashes --requirement /requirements/build.txt \
 && pip wheel --require-hashes --no-build-isolation --requirement /requirements/runtime.txt --wheel-dir /wheels \
 && python -m venv --without-pip /opt/coxveil \
 && pip --python /opt/coxveil install --no-index --no-deps --no-compile /wheels/*.whl \
 && rm -r /wheels \
 && find /opt/coxveil/lib -type d -name tests -prune -exec rm -r {} + \
 && python -m compileall -q -j 0 /opt/coxveil/lib

FROM dependencies AS package
COPY . /source
RUN pip wheel --no-deps --no-build-isolation --wheel-dir /wheels /source \
 && pip --python /opt/coxveil install --no-index --no-deps --prefix /package /wheels/*.whl

FROM ${PYTHON_IMAGE} AS cli
LABEL org.opencontainers.image.title=Coxveil org.opencontainers.image.licenses=Apache-2.0
RUN apt-get -o Acquire::Retries=3 update \
 && apt-get -o Acquire::Retries=3 install --yes --no-install-recommends libgomp1 \
 && rm -r /var/lib/apt/lists/* \
 && echo 'coxveil:x:10001:10001::/tmp:/usr/sbin/nologin' >>/etc/passwd \
 && echo 'coxveil:x:10001:' >>/etc/group \
 && install -d -o 10001 -g 10001 -m 0700 /var/lib/coxveil
COPY --from=dependencies /opt/coxveil /opt/coxveil
COPY --from=package /package /opt/coxveil
ENV PATH=/opt/coxveil/bin:$PATH HOME=/tmp PYTHONUNBUFFERED=1 COXVEIL_HOME=/etc/coxveil/home
USER 10001:10001
ENTRYPOINT ["coxveil"]
CMD ["--help"]

FROM cli AS service
ENV COXVEIL_STATE=/var/lib/coxveil COXVEIL_LISTEN=0.0.0.0:9464
EXPOSE 9464
HEALTHCHECK --interval=10s --timeout=10s --start-period=5m CMD ["python", "-I", "-S", "-c", \
  "import http.client as h; c = h.HTTPConnection('127.0.0.1', 9464); c.request('GET', '/readyz'); raise SystemExit(c.getresponse().status != 200)"]

FROM service AS site
CMD ["serve", "site"]

FROM service AS keyholder
CMD ["serve", "keyholder"]

FROM service AS aggregator
CMD ["serve", "aggregator"]
