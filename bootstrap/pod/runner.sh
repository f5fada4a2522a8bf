#!/bin/sh
# Runs, follows and stops tasks in a pod. It needs only what busybox and Ubuntu's base both have.
#
# A task runs detached, with its log, pid and exit code in files, because an exec stream can drop,
# hang, or report a false success. For the same reason every answer ends with "runner-exit N".
# SIZE is the number of bytes on standard input, which an old API server cannot close.
set -u
root=/bootstrap
mark=TASK_OF_BOOTSTRAP=yes
export TAR_OPTIONS=--no-unquote

# The first interpreter that has TensorFlow, or else the first at all. Asked once for each pod.
probe_image() {
  [ -s $root/image.facts ] && return
  facts='{}' python=python
  for candidate in python3 python; do
    found=$("$candidate" $root/bin/probe.py 2>/dev/null) || continue
    case $facts in *'"tensorflow"'*) case $found in *'"tensorflow"'*) ;; *) continue ;; esac ;; esac
    facts=$found python=$candidate
  done
  echo "$python" >$root/image.python
  echo "$facts" >$root/image.facts
}

# inspect: a line of facts on the image, a line for the last upload, and the files as they are now.
inspect() {
  probe_image
  cat $root/image.facts
  cat $root/upload.json 2>/dev/null || echo '{}'
  mkdir -p $root/code $root/data && cd $root && list_files code data
}

# No path holds "//", so that ends a record whatever the name.
list_files() { find "$@" -type f -exec stat -c '%d:%i %s %Y %n//' {} + 2>/dev/null || :; }

# An archive is whole records. Busybox's head would copy it a byte at a time.
unpack() {
  dd bs=10240 count=$(($2 / 10240)) iflag=fullblock 2>/dev/null |
    { tar -x -o -f - -C "$1" || { cat >/dev/null && false; }; }
}

# receive SIZE: unpack an upload. Its manifest comes last, so a cut one is never taken for whole.
receive() {
  find $root/code -name '*.pyc' -exec rm -f {} +
  rm -f $root/upload.new
  unpack $root "$1" && mv $root/upload.new $root/upload.json
}

# remove SIZE: delete the quoted names, and the folders that this empties.
remove() {
  cd $root && eval "rm -rf $(head -c "$1")" || return
  find code data -mindepth 1 -depth -type d -exec rmdir {} \; 2>/dev/null || :
}

# in_folder SIZE: the folder and the names come quoted on standard input, and never in the URL.
# It then does one of: list (the time, the files open for writing, all files), or pack.
in_folder() {
  eval "set -- $(head -c "$1")"
  action=$1 folder=$2
  shift 2
  cd "$folder" 2>/dev/null || return 44
  if [ "$action" = pack ]; then
    tar -c -f - "$@" 2>/dev/null || :
    return
  fi
  date +%s
  find /proc/[0-9]*/fd -type l -perm -200 -exec stat -L -c '%d:%i' {} + 2>/dev/null | tr '\n' ' '
  echo
  list_files .
}

# seed SIZE: fill an empty TRAIN_DIR, all at once. The first line names it.
seed() {
  IFS= read -r folder
  rm -rf "$folder.part" && mkdir -p "$folder.part" && unpack "$folder.part" "$1" &&
    rm "$folder.part/.bootstrap-whole" && rm -rf "$folder" && mv "$folder.part" "$folder"
}

# Every process that a task has made, even one that left its session. The preloader lives on.
task_processes() {
  preloader=$(cat $root/preloader.pid 2>/dev/null)
  grep -l -s $mark /proc/[0-9]*/environ | while IFS=/ read -r _ _ number _; do
    [ "$number" = "$preloader" ] || echo "$number"
  done
}

signal_tasks() {
  pids=$(task_processes)
  [ -n "$pids" ] || return
  # shellcheck disable=SC2086
  kill "-$1" $pids 2>/dev/null || :
}

end_tasks() {
  if signal_tasks TERM; then
    tries=100
    while [ -n "$(task_processes)" ] && [ $((tries -= 1)) -gt 0 ]; do sleep 0.03; done
    [ $tries -gt 0 ] || signal_tasks KILL
  fi
  # The wrapper's group holds what bears no mark, such as a task that waits for the preloader.
  if is_alive && grep -qs wrap "/proc/$pid/cmdline"; then kill -KILL "-$pid" 2>/dev/null; fi
  return 0
}

is_alive() { read -r pid 2>/dev/null <$root/task.pid && [ -e "/proc/$pid/exe" ]; }

read_current() {
  read -r current_run current_attempt current_step 2>/dev/null <$root/current ||
    current_run='' current_attempt=0 current_step=''
}

# start RUN ATTEMPT STEP SIZE: start the script on standard input. A second call does nothing.
start() {
  run=$root/runs/$1 folder=$root/runs/$1/$2-$3
  script=$(head -c "$4")
  [ "$(printf '%s\n' "$script" | wc -c)" -eq "$4" ] || return 1
  read_current
  [ "$current_run" = "$1" ] && [ "$current_attempt" -gt "$2" ] && return 0
  mkdir -p "$run" || return
  mkdir "$folder" 2>/dev/null || return 0
  end_tasks
  for old in "$root"/runs/*; do [ "$old" = "$run" ] || rm -rf "$old"; done
  (umask 077 && printf '%s\n' "$script" >"$folder/launch") && touch "$run/$3.log" || return
  [ "$3" != task ] || [ "$current_run $current_step" = "$1 task" ] || ln -f "$run/task.log" $root/task.log
  # The second setsid forks, which detaches without "&": that would make the task ignore SIGINT.
  pid=$(setsid setsid sh "$0" wrap "$folder" "$run/$3.log" </dev/null 2>/dev/null)
  [ -n "$pid" ] || { echo "setsid is missing from the image" >&2 && return 1; }
  echo "$pid" >$root/task.pid
  echo "$1 $2 $3" >$root/current
}

oom_kills() {
  cat /sys/fs/cgroup/memory.events /sys/fs/cgroup/memory/memory.oom_control 2>/dev/null |
    grep '^oom_kill '
}

wrap() {
  trap : TERM INT HUP
  echo $$
  exec >/dev/null
  kills=$(oom_kills)
  (
    unset PRELOADER TAR_OPTIONS
    exec env $mark sh $root/bin/launch.sh "$1/launch" >>"$2" 2>&1
  )
  code=$?
  state=exited
  [ $code = 0 ] || [ "$kills" = "$(oom_kills)" ] || state=out-of-memory
  [ ! -f "$1/stopped" ] || state=stopped
  read -r now _ </proc/uptime
  echo "$state $code $now" >"$1/exit.new" && mv "$1/exit.new" "$1/exit"
}

# stop RUN ATTEMPT: end the tasks, unless a later attempt has replaced the caller's.
stop() {
  read_current
  [ "$current_run" = "$1" ] && [ "$current_attempt" -le "$2" ] || return 0
  touch "$root/runs/$1/$current_attempt-$current_step/stopped"
  end_tasks
}

read_state() {
  folder=$root/runs/$1/$2-$3
  read_current
  state="gone 0 0"
  if [ "$current_run $current_attempt $current_step" = "$1 $2 $3" ] && is_alive; then
    state="running 0 0"
  fi
  [ "$state" = "running 0 0" ] || [ ! -f "$folder/stopped" ] || state="stopped 0 0"
  [ ! -f "$folder/exit" ] || read -r state <"$folder/exit"
}

# The state, the time, the size of a finished log, and the line that names the newest checkpoint.
print_beat() {
  read -r now _ </proc/uptime
  read -r checkpoint 2>/dev/null <"$train_dir/checkpoint" || checkpoint=''
  printf 'beat %s %s %s %.200s\n' "$state" "$now" "${size:-0}" "$checkpoint"
}

# state RUN ATTEMPT STEP: one heartbeat.
state() { train_dir=/nowhere && read_state "$@" && print_beat; }

# follow RUN ATTEMPT STEP OFFSET SECONDS: the log from a byte on, and heartbeats on standard error.
# The first line of standard input names TRAIN_DIR, and the end of it ends the command.
follow() {
  IFS= read -r train_dir
  log=$root/runs/$1/$3.log pause=$5
  [ -f "$log" ] || log=/dev/null
  {
    dd bs=1 skip="$4" count=0 2>/dev/null
    while :; do
      read_state "$@"
      case $state in running*) ;; *) size=${size:-$(wc -c <"$log")} pause=1 ;; esac
      cat && print_beat >&2 && sleep "$pause" || exit
    done
  } <"$log" &
  read -r _
  kill $!
}

# listens PORT: is something listening there?
listens() { cat /proc/net/tcp /proc/net/tcp6 2>/dev/null | grep -qi ":$(printf %04X "$1") [0:]* 0A "; }

# reach SIZE: try to connect to each host:port on standard input.
reach() { head -c "$1" | "$(cat $root/image.python)" $root/bin/reach.py; }

"$@"
status=$?
[ "$1" = wrap ] || printf '\nrunner-exit %s\n' $status
