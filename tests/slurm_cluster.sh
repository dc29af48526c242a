#!/usr/bin/env bash
# Runs a command beside a one-node Slurm cluster with accounting. As root:
#
#     tests/slurm_cluster.sh pytest -m slurm
#
# It needs Debian's slurm-wlm, slurmdbd, munge, mariadb-server and iproute2.
set -euo pipefail

# In namespaces of its own, the cluster has no network but loopback, and ends with this script.
if [[ ! ${JSWARM_TEST_CLUSTER:-} ]]; then
    folder=$(mktemp -d)
    trap 'rm -rf "$folder"' EXIT
    JSWARM_TEST_CLUSTER=$folder unshare --uts --net --pid --mount-proc --kill-child bash "$0" "$@"
    exit
fi
hostname localhost
ip link set lo up
ip address add 127.0.0.2/8 dev lo  # With 127.0.0.1 alone, glibc resolves no name to IPv4.

folder=$JSWARM_TEST_CLUSTER
export SLURM_CONF=$folder/slurm.conf
pushd "$folder" > /dev/null
mkdir state spool

cat > slurm.conf <<EOF
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmUser=root
AuthInfo=socket=$folder/munge.socket,cred_expire=10
StateSaveLocation=$folder/state
SlurmdSpoolDir=$folder/spool
SlurmctldPidFile=$folder/slurmctld.pid
SlurmdPidFile=$folder/slurmd.pid
MailProg=/bin/true
MpiDefault=none
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_interval=1
SlurmdParameters=config_overrides
KillWait=2
AccountingStorageType=accounting_storage/slurmdbd
AccountingStorageHost=127.0.0.1
AccountingStoragePass=$folder/munge.socket
NodeName=localhost NodeAddr=127.0.0.1 CPUs=2
PartitionName=main Nodes=ALL Default=YES State=UP
EOF
cat > slurmdbd.conf <<EOF
AuthInfo=socket=$folder/munge.socket
DbdHost=localhost
DbdAddr=127.0.0.1
PidFile=$folder/slurmdbd.pid
StorageType=accounting_storage/mysql
StorageHost=127.0.0.1
StorageUser=root
EOF
chmod 600 slurmdbd.conf

wait_for() {
    for _ in $(seq 200); do "$@" &> /dev/null && return || sleep 0.3; done
    echo "Gave up waiting for: $*" >&2
    tail ./*.log >&2
    return 1
}

mungekey --create --keyfile=munge.key
munged --foreground --force --key-file="$folder/munge.key" --socket="$folder/munge.socket" \
    --pid-file="$folder/munged.pid" --seed-file="$folder/munged.seed" &> munged.log &
mariadb-install-db --no-defaults --user=root --datadir="$folder/database" \
    --auth-root-authentication-method=normal &> mariadb.log
mariadbd --no-defaults --user=root --datadir="$folder/database" --socket="$folder/mariadb.socket" \
    --bind-address=127.0.0.1 &>> mariadb.log &
wait_for mariadb-admin --no-defaults --socket="$folder/mariadb.socket" ping
slurmdbd -D &> slurmdbd.log &
wait_for sacctmgr show cluster
slurmctld -D &> slurmctld.log &
slurmd -D &> slurmd.log &
wait_for bash -c 'sinfo --noheader --format=%t | grep -x idle'

popd > /dev/null
"$@"
