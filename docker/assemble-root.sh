#!/usr/bin/env bash
# Usage: assemble-root.sh BINARY ROOT
# Fills ROOT with all that the image holds: the binary, the libraries it loads, and trusted roots.
set -euo pipefail

binary=$1
root=$2

install -D --strip "$binary" "$root/usr/bin/actions-cached"
install -D -m 644 LICENSE "$root/usr/share/doc/actions-cached/copyright"
install -d "$root/var/lib/dpkg/status.d"
cp --parents --dereference /etc/os-release /etc/ssl/certs/ca-certificates.crt "$root"
# By hash too, as on Debian: a private CA in SSL_CERT_FILE then adds to the public ones. OpenSSL,
# which Valkey's TLS uses directly, looks under /usr/lib/ssl.
cp --parents --dereference /etc/ssl/certs/*.[0-9] "$root"
install -d "$root/usr/lib/ssl"
ln -sr "$root/etc/ssl/certs" "$root/usr/lib/ssl/certs"
ln -sr "$root/etc/ssl/certs/ca-certificates.crt" "$root/usr/lib/ssl/cert.pem"
echo 'actions-cached:x:1000:1000::/data:/nonexistent' >"$root/etc/passwd"
echo 'actions-cached:x:1000:' >"$root/etc/group"

ldd "$binary" | grep -o '/[^ ]*' | while read -r library; do
    cp --parents --dereference "$library" "$root"

    # Its licence, and the record by which vulnerability scanners know its version.
    package=$(dpkg-query --search "*/$(basename "$(realpath "$library")")" | grep -v '^diversion' |
        sed -n '1s/:.*//p')
    cp --parents --dereference "/usr/share/doc/$package/copyright" "$root"
    dpkg-query --status "$package" >"$root/var/lib/dpkg/status.d/$package"
done
