#!/usr/bin/env bash
# sbatch count.slurm
# The driver and one worker on each node share this job, so nothing else is submitted.
#SBATCH --job-name=count
#SBATCH --nodes=4
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=16
#SBATCH --mem=32G
#SBATCH --time=2:00:00

# Activate the environment that has omicwb here, unless it was active at submission.
# If the time runs out, submit this again: the count resumes.
exec omicwb kmers count 'reads/*.fastq.gz' -k 31 -o reads.kmers --cluster allocation
