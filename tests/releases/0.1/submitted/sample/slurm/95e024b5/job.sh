#!/bin/sh
#SBATCH --job-name=sample-95e024b5
#SBATCH --array=0-0
#SBATCH --nodes=1
#SBATCH --ntasks=1
#SBATCH --cpus-per-task=2
#SBATCH --mem=752M
#SBATCH --requeue
#SBATCH --signal=B:USR1@120
#SBATCH --output=task-%a.log
#SBATCH --open-mode=append
exec /tmp/release-0.1/bin/memgrid task /tmp/sample/submitted/sample/slurm/95e024b5 --index "$SLURM_ARRAY_TASK_ID"
