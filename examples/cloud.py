"""Count reads that are on S3, on a Dask cluster in the cloud. No disk is shared.

    python cloud.py SCHEDULER 's3://lab/reads/*.fastq.gz' s3://lab/rumen.kmers

1. Build an image with the same omicwb, Dask and Python as this machine has.
2. Start a scheduler and workers from it, in the bucket's region, with 2 GB a core.
3. Give the workers a role that may read the input, and write the output's parent folder.
   Over TLS they can borrow this machine's AWS_ACCESS_KEY_ID instead.

Dask's Kubernetes operator, Dask Gateway and Coiled each make a cluster object in Python. Pass it
to `ow.cluster` in place of the address. Preemptible machines will do: a lost worker costs only its
running tasks. If this script is stopped, run it again and it resumes.
"""

import sys

import omicwb as ow

scheduler, reads, output = sys.argv[1:]
with ow.cluster(scheduler):
    print(ow.kmers.count(reads, k=31, output=output).stats())
