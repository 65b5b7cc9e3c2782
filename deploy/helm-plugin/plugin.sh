#!/bin/sh
# Helm takes -n, --kubeconfig and --kube-* out of the arguments, and hands them on in variables that keelgate reads.
set -eu

keelgate=${KEELGATE_BIN:-keelgate}
if ! command -v "$keelgate" >/dev/null; then
  echo "error: the plugin needs keelgate: put it on the PATH, or name it in KEELGATE_BIN" >&2
  exit 2
fi
case ${1:-} in
  scope | chart | deploy | --version) exec "$keelgate" "$@" ;;
  *) exec "$keelgate" scope "$@" ;;
esac
