#!/bin/sh
# gRPC hangs on a proxy. It reads only the lower-case names; pip and urllib read both.
[ -z "${http_proxy:-}" ] || export HTTP_PROXY="$http_proxy"
[ -z "${https_proxy:-}" ] || export HTTPS_PROXY="$https_proxy"
unset http_proxy https_proxy grpc_proxy
