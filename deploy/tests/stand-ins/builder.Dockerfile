# Stands in for the rust image, with this machine's toolchain and certificate authorities.
ARG BASE
FROM ${BASE}
RUN apt-get install -qq gcc libc6-dev > /dev/null
COPY ca-certificates.crt /etc/ssl/certs/
COPY toolchain /usr/local
