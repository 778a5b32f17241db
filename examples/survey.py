"""Go from reads and a genome to taxa, domains, enriched terms and one query.

    python examples/survey.py results
    python examples/survey.py s3://lab/results --cluster slurm

In this simulated survey, some patients did not recover. Which species do they carry, what does
their strain have that the others lack, and what does that do? It needs the extra `genes`.
"""

import argparse

import simulated_survey

import omicwb as ow

# The contigs that every sample of a patient who is still ill has, and no other sample.
SUSPECT_GENES = """
SELECT DISTINCT genes.gene FROM survey.genes WHERE source_id IN (
    SELECT gene FROM survey.contigs JOIN survey.samples USING (sample)
    GROUP BY gene
    HAVING bool_and(ill) AND count(*) = (SELECT count(*) FROM survey.samples WHERE ill))
"""
ANSWER = """
WITH commonest AS (
    SELECT sample, arg_max(species, reads) AS species, round(max(fraction), 2) AS share
    FROM survey.species JOIN master.taxonomy USING (taxon) GROUP BY sample),
carried AS (
    SELECT sample, count(DISTINCT genes.gene) AS genes_of_term
    FROM survey.contigs JOIN survey.genes ON contigs.gene = genes.source_id
    WHERE contains(genes.go_terms, (SELECT arg_min(term, p_value) FROM survey.terms))
    GROUP BY sample)
SELECT sample, ill, species, share,
    (SELECT arg_min(description, p_value) FROM survey.terms) AS term, genes_of_term,
    sample IN (SELECT sample FROM search(survey.notes, 'radiotherapy')) AS irradiated
FROM survey.samples JOIN commonest USING (sample) LEFT JOIN carried USING (sample)
ORDER BY sample
"""


def load_references(lake, inputs, output):
    """Load the taxonomy and GO, and build a database of the reference genomes, once."""
    if "master.taxonomy" in lake:
        return
    ow.kmers.library(
        f"{inputs}/references.fa", f"{inputs}/taxonomy", f"{output}/db", read_length=100, force=True
    )
    if "master.go" not in lake:
        lake.load("obo", f"{inputs}/go.obo", name="go", version=1)
    lake.load("taxonomy", f"{inputs}/taxonomy/*.dmp", version=1)


def survey(inputs, output):
    lake, sheet = ow.Lake(f"{output}/lake"), f"{inputs}/sheet.csv"
    load_references(lake, inputs, output)
    lake.save(sheet, "survey.samples", force=True)
    ow.polystore.text.save(
        lake, "SELECT sample, notes FROM survey.samples", "survey.notes", force=True
    )

    # What is in each sample?
    species = ow.kmers.classify_samples(sheet, f"{output}/db", f"{output}/taxa").abundance()
    species.plot(f"{output}/species.png", force=True)
    lake.save(species, "survey.species", force=True)

    # What can the strain that was isolated do, and which samples have each part of its genome?
    genome = f"{inputs}/isolate.fna.gz"
    library = {"demo": f"{inputs}/families.hmm.gz"}
    genes = ow.annotate.scan(genome, library, genes=True, interpro=f"{inputs}/interpro", lake=lake)
    lake.save(genes, "survey.genes", force=True)
    kmers = ow.kmers.count_samples(sheet, 31, f"{output}/kmers", min_count=2)
    lake.save(ow.kmers.search(genome, kmers, min_containment=0.9), "survey.contigs", force=True)

    # What are the genes for that only the ill have?
    suspects = lake.sql(SUSPECT_GENES).df()["gene"]
    terms = ow.biology.enrich(lake, suspects, annotations="survey.genes")
    lake.save(terms, "survey.terms", force=True)

    lake.save(ANSWER, "survey.answer", force=True)
    return lake.sql("FROM survey.answer ORDER BY sample").df()


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("output", help="a folder or an s3:// URL")
    parser.add_argument("--cluster", default="threads", help="such as slurm, or a profile's name")
    given = parser.parse_args()
    output = given.output.rstrip("/")
    print("The survey is simulated.")
    simulated_survey.write(f"{output}/inputs")
    try:
        with ow.cluster(given.cluster):
            answer = survey(f"{output}/inputs", output)
    except ow.OmicwbError as error:
        parser.exit(1, f"{error}\n")
    print(answer.to_string(index=False))


if __name__ == "__main__":
    main()
