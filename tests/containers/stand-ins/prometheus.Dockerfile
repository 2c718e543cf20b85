# Stands in for prom/prometheus, with the same user, folders and BusyBox wget.
FROM localhost/stand-in/debian:test
COPY prometheus busybox /usr/bin/
RUN ln -s busybox /usr/bin/wget && install -d -o nobody -g nogroup /prometheus /etc/prometheus
USER nobody
WORKDIR /prometheus
VOLUME /prometheus
ENTRYPOINT ["/bin/prometheus"]
