#!/bin/sh
# Helm takes -n, --kubeconfig and --kube-* out of the arguments, and hands them on in variables that keelgate reads.
set -eu

# What keelgate itself does when `start-ci` fails, so that a job's later steps do not run with the real credentials.
leave_no_credentials() {
  nowhere=/dev/null/no-scope
  [ "${OS:-}" != Windows_NT ] || nowhere='\<no-scope>'
  for name in KUBECONFIG HELM_KUBEAPISERVER HELM_KUBEASGROUPS HELM_KUBEASUSER HELM_KUBECAFILE HELM_KUBECONTEXT \
    HELM_KUBEINSECURE_SKIP_TLS_VERIFY HELM_KUBETLS_SERVER_NAME HELM_KUBETOKEN KUBERNETES_SERVICE_HOST \
    KEELGATE_SCOPE_REPLACED; do
    value=
    [ "$name" != KUBECONFIG ] || value=$nowhere
    if [ -n "${GITHUB_ENV:-}" ]; then
      echo "$name=$value" >>"$GITHUB_ENV"
    elif [ -n "${TF_BUILD:-}" ]; then
      echo "##vso[task.setvariable variable=$name]$value"
    else
      echo "export $name='$value'"
    fi
  done
}

keelgate=${KEELGATE_BIN:-keelgate}
if ! command -v "$keelgate" >/dev/null; then
  echo "error: the plugin needs keelgate: put it on the PATH, or name it in KEELGATE_BIN" >&2
  case "$* " in
    "start-ci "* | "scope start-ci "*) leave_no_credentials ;;
  esac
  exit 2
fi
case ${1:-} in
  scope | chart | deploy | --version) exec "$keelgate" "$@" ;;
  *) exec "$keelgate" scope "$@" ;;
esac
