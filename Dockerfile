# One image serves as the command, the Dask scheduler and its workers. See docs/cloud.md.
FROM python:3.11-slim-bookworm

COPY . /tmp/omicwb
# Nothing goes in a home folder, so the image works for any user, and read-only as under Apptainer.
RUN pip install --no-cache-dir '/tmp/omicwb[bam,networks,postgres]' && rm -r /tmp/omicwb

# Apptainer mounts the user's home folder, whose Python packages must not replace these.
ENV PYTHONNOUSERSITE=1
RUN useradd --create-home --uid 1000 omicwb
USER 1000
WORKDIR /home/omicwb
CMD ["omicwb", "--help"]
