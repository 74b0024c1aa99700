from multiway._report.paths import without_folders
from multiway._report.record import DataSummary, Record


def record(command, warning, **files):
    data = DataSummary(
        n_samples=2,
        task="regression",
        target="y",
        classes=None,
        range=None,
        sample_shape=[],
        **files,
    )
    return Record(command=command, data=data, warnings=[warning])


def test_paths_of_another_machine_go_and_labels_stay(tmp_path):
    given = record(
        "multiway fit '/far/a b/*/x.edf' /y.csv --classes /ba/,/da/ --events /pa/",
        f"/y.csv has /ba/ and/or 1/2; see {tmp_path}/z.csv",
        file="/far/a b/*/x.edf",
        labels="/y.csv",
        how=["Read /far/a b/1/x.edf."],
    )
    assert without_folders(given) == record(
        "multiway fit '*/x.edf' y.csv --classes /ba/,/da/ --events /pa/",
        "y.csv has /ba/ and/or 1/2; see z.csv",
        file="*/x.edf",
        labels="y.csv",
        how=["Read 1/x.edf."],
    )
