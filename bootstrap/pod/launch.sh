#!/bin/sh
# launch.sh SCRIPT: become the task that SCRIPT describes.
script=$(cat "$1")
rm -f "$1" # it holds the values of secrets
# shellcheck disable=SC2034 # the script uses it
bootstrap_python=$(cat /bootstrap/image.python)

# gRPC hangs on an image's proxy. It reads only the lower-case names; pip and urllib read both.
[ -z "${http_proxy:-}" ] || export HTTP_PROXY="$http_proxy"
[ -z "${https_proxy:-}" ] || export HTTPS_PROXY="$https_proxy"
unset http_proxy https_proxy grpc_proxy

eval "$script"
