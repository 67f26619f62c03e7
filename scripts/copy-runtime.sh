#!/bin/sh
# Copies Node, its shared libraries, their loader, a static tini and a static BusyBox into the directory $1.
# Started through that loader, Node runs in an image with another C library, or with none.
set -eu
node=$(node -p process.execPath)
tini=$(command -v tini-static)
# The terminal's addon needs libraries that Node does not.
addon=$(dirname "$0")/../node_modules/@lydell/node-pty-linux-$(node -p process.arch)/prebuilds
# Node is last, so that where both name a library, the one that Node was built for is kept.
libraries=$(ldd "$addon"/*/pty.node "$node")

mkdir -p "$1/bin" "$1/lib"
cp "$node" "$1/bin/node"
cp "$tini" "$1/bin/tini"
cp "$(command -v busybox)" "$1/bin/busybox"
ln -sf busybox "$1/bin/env"
ln -sf busybox "$1/bin/mkfifo"
echo "$libraries" | while read -r name arrow path _; do
  case "$name $arrow" in
    /*/ld-*) cp -f "$name" "$1/lib/ld.so" ;;
    *'=>') cp -f "$path" "$1/lib/$name" ;;
  esac
done
"$1/lib/ld.so" --library-path "$1/lib" "$1/bin/node" --version
