#!/bin/sh
# interpret.sh FALLBACK PROGRAM ARGS...: run the program that a script's #! line names.
# The line was written on another machine, so here the program may be elsewhere, or missing.
fallback=$1 named=$2
shift 2
program=$named
case $named in
  *python*) ;; # another Python of the same name may have no TensorFlow
  *) command -v "$named" >/dev/null || program=${named##*/} ;;
esac
if ! command -v "$program" >/dev/null; then
  echo "bootstrap: the script's #! line names $named, which is not here. Using $fallback." >&2
  program=$fallback
fi
exec "$program" "$@"
