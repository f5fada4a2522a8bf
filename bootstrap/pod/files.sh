#!/bin/sh
# Lists and sends a pod's files. The launcher types this into one `sh`, and then calls its functions,
# so a copy needs no new exec, and works in the pods of any release.
export TAR_OPTIONS=--no-unquote
first_folder=$PWD

# A trainer may leave a folder that even its owner cannot enter.
discard() {
  rm -rf "$@" 2>/dev/null || { find "$@" -type d -exec chmod u+rwx {} \; && rm -rf "$@"; }
}

# The inode behind each descriptor that is open for writing.
writers() { find /proc/[0-9]*/fd -type l -perm -200 -exec stat -L -c '%d:%i' {} + 2>/dev/null; }

# list FOLDER: the time, all files, and the writers. No path holds "//", so that ends a record.
list() {
  cd "$1" 2>/dev/null || return 0
  date +%s
  find . -type f -exec stat -c '%d:%i %s %Y %y %n//' {} + 2>/dev/null
  writers | tr '\n' ' ' # last, or a file that has just been made would look closed
}

# own_train_dir WORKDIR: the container's own TRAIN_DIR as a whole path, if it has one.
own_train_dir() {
  case ${TRAIN_DIR:-} in
    '') return ;;
    /*) own=$TRAIN_DIR ;;
    *) own=${1:-$first_folder}/$TRAIN_DIR ;;
  esac
  [ "$(cd "$own" 2>/dev/null && pwd -P)" = / ] || printf %s "$own" # never copy a whole image
}

# uncopyable FOLDER: what is neither a file nor a folder, or may not be read.
uncopyable() {
  cd "$1" 2>/dev/null || { [ ! -e "$1" ] || echo .//; return; }
  find . -exec sh -c 'for name; do
    [ ! -L "$name" ] && [ -r "$name" ] && { [ -f "$name" ] || [ -x "$name/." ]; } ||
      printf "%s//\n" "$name"
  done' sh {} + 2>/dev/null
}

# scratch FOLDER: an empty place for this shell's snapshots. Those of dead shells are removed.
scratch() {
  for old in "$1"/*; do
    if [ "$old" = "$1/$$" ] || ! kill -0 "${old##*/}" 2>/dev/null; then discard "$old"; fi
  done
  printf %s "$1/$$"
}

# link FOLDER SNAPSHOT: hard links, which keep a checkpoint after the trainer has deleted it.
link() { discard "$2" && mkdir -p "$2" && cp -al "$1/." "$2" 2>/dev/null; }

# freeze FILE COPY WRITERS TRIES: copy a file that is rewritten in place, between two writes.
freeze() {
  mkdir -p "${2%/*}" && inode=$(stat -c '%d:%i' "$1") || return
  tries=$4
  while [ $((tries -= 1)) -ge 0 ]; do
    if is_at_rest "$3" && cp -p "$1" "$2" && is_at_rest "$3" && cmp -s "$1" "$2"; then return; fi
    sleep 0.05
  done
  rm -f "$2"
}

is_at_rest() { [ "$(writers | grep -cx "$inode")" -le "$1" ]; }

# piece FILE OFFSET COUNT: some bytes of a log.
piece() { { dd bs=1 skip="$2" count=0 && dd bs="$3" count=1; } <"$1"; } 2>/dev/null

# pack FOLDER NAME...: a tar archive of those that are still there.
pack() {
  cd "$1" 2>/dev/null || return
  shift
  for name; do
    shift
    if [ -f "$name" ] && [ -r "$name" ]; then set -- "$@" "$name"; fi
  done
  [ $# = 0 ] || tar -c -f - "$@" 2>/dev/null
}

# A large file takes a while to copy, and the launcher must not take that for a dead pod.
while kill -0 $$ 2>/dev/null && sleep 1 && echo >&2; do :; done >/dev/null &
trap 'kill $!' EXIT
