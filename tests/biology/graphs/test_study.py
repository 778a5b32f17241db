import notebooks


def test_the_notebook_finds_what_was_simulated():
    run = notebooks.run(
        "pathways.ipynb",
        pathways="pathways.query('fdr < 0.05').sort_values('nes')['term'].tolist()",
        names="modules['name'].tolist()",
        drawn="modules.network.nodes['symbol'].tolist()",
        missed="candidates['symbol'].str[:3].tolist()",
    )
    found = run.values
    assert found["pathways"] == ["Lipid transport", "DNA repair"]
    assert found["names"] == ["DNA repair", "Lipid transport"]
    assert "REP2" in found["drawn"] and "REP1" not in found["drawn"]  # silent in the colon
    assert set(found["missed"]) == {"REP", "LIP"}
    assert len(run.figures) == 1
