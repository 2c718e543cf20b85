# Stands in for python:3.12-slim-trixie.
FROM localhost/stand-in/debian:test
COPY . /opt/python
# The upstream image has no OpenMP runtime, and this one must not hide that.
RUN rm /opt/python/lib/libgomp*
ENV PATH=/opt/python/bin:$PATH LANG=C.UTF-8 PIP_DEFAULT_TIMEOUT=180
