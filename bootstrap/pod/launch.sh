#!/bin/sh
# launch.sh SCRIPT: become the task that SCRIPT describes.
script=$(cat "$1")
rm -f "$1" # it holds the values of secrets
# shellcheck disable=SC2034 # the script uses it
bootstrap_python=$(cat /bootstrap/image.python)

# shellcheck source=bootstrap/pod/proxy.sh
. /bootstrap/bin/proxy.sh

eval "$script"
