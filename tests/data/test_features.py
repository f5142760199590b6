import os

import h5py
import numpy as np
import pandas as pd
import pytest
import torch

from icl_eval import InputError, check, load_dataset
from icl_eval.data.features.sources import open_features
from icl_eval.retrieval.vectors import vectors_from_features
from tests.cohorts import write_csv

BAG = np.arange(12, dtype=np.float32).reshape(3, 4)


def save(path, bag=BAG, key="features", **attributes):
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".h5":
        with h5py.File(path, "w") as file:
            file[key] = bag
            file.attrs.update(attributes)
    elif path.suffix == ".npy":
        np.save(path, bag)
    else:
        torch.save(bag, path)


def dataset(tmp_path, rows, features="f"):
    rows = [{"id": row} if isinstance(row, str) else row for row in rows]
    reports = write_csv(tmp_path / "reports.csv", [row | {"report": "x"} for row in rows])
    return load_dataset(reports, features=tmp_path / features)


def pooled(data, pooling="mean"):
    return vectors_from_features([c for c in data.cases if c.features], data.store, pooling)


def test_every_file_form_pools_to_the_same_vector(tmp_path):
    forms = {
        "a.1.h5": BAG.astype(np.float16),
        "deep/b.pt": torch.from_numpy(BAG).bfloat16(),
        "c.pt": BAG.astype(np.float64),
        "d.npy": BAG.mean(axis=0),
        "e.pt": {"feats": torch.from_numpy(BAG)[None]},
    }
    for name, bag in forms.items():
        save(tmp_path / "f" / name, bag)
    vectors = pooled(dataset(tmp_path, ["a.1", "b", "c", "d", "e"])).vectors

    np.testing.assert_array_equal(list(vectors.values()), [BAG.mean(axis=0)] * 5)


def test_a_patient_takes_all_tumour_slides_and_a_slide_column_overrides(tmp_path):
    save(tmp_path / "f" / "TCGA-AA-0001-01Z-00-DX1.U1.npy", BAG)
    save(tmp_path / "f" / "tcga-aa-0001-06A-01-TS1.npy", BAG[:1] + 100)
    save(tmp_path / "f" / "TCGA-AA-0001-11A-01-TS1.npy", BAG - 500)
    save(tmp_path / "f" / "TCGA-AA-00011.npy", BAG - 900)
    rows = [
        {"id": "Tcga-AA-0001", "slide": ""},
        {"id": "x", "slide": "TCGA-AA-0001-11A-01-TS1.svs"},
    ]
    data = dataset(tmp_path, rows)
    patches = np.vstack([BAG, BAG[:1] + 100])

    np.testing.assert_allclose(pooled(data).vectors["Tcga-AA-0001"], patches.mean(axis=0))
    np.testing.assert_allclose(pooled(data, "max").vectors["Tcga-AA-0001"], patches.max(axis=0))
    np.testing.assert_allclose(pooled(data).vectors["x"], BAG.mean(axis=0) - 500)
    assert [name[-9:] for name in data.unmatched_files] == ["00011.npy"]


def test_real_clam_and_stamp_files(real_data):
    clam = open_features(real_data / "feature-files" / "clam")
    (key,) = clam.names
    twin = torch.load(next((real_data / "feature-files" / "clam").rglob("*.pt")))
    np.testing.assert_array_equal(clam.read(key), twin.numpy())

    stamp = open_features(real_data / "feature-files" / "stamp")
    (key,) = stamp.names
    with h5py.File(key) as file:
        assert stamp.read(key).shape == ((~file["augmented"][:]).sum(), 768)
    assert "ctranspath" in stamp.origin["encoder"]


def test_trident_folders(tmp_path):
    run = tmp_path / "f" / "20.0x_256px_0px_overlap"
    save(run / "patches" / "a_patches.h5", key="coords")
    for name, bag in {"a": BAG, "empty": BAG[:0], "busy": BAG}.items():
        save(run / "features_uni" / f"{name}.h5", bag)
    (run / "features_uni" / "busy.h5.lock").touch()
    data = dataset(tmp_path, ["a", "empty", "busy"])
    found = pooled(data)

    assert (list(found.vectors), data.unmatched_files, data.store.origin) == (
        ["a"],
        (),
        {"encoder": "uni", "magnification": 20, "patch_size": 256},
    )
    assert "no patches" in found.failures["empty"]
    assert "unfinished" in found.failures["busy"]
    save(run / "features_conch" / "other.h5")
    with pytest.raises(InputError, match=r"(?=.*features_uni)(?=.*features_conch)"):
        open_features(run)


def test_two_unnamed_encoders_and_two_widths_are_refused_with_both_named(tmp_path):
    save(tmp_path / "f" / "one" / "a.npy")
    save(tmp_path / "f" / "two" / "a.npy", BAG + 1)
    with pytest.raises(InputError, match=r"one and .*two hold different"):
        open_features(tmp_path / "f")
    save(tmp_path / "f" / "one" / "b.npy", BAG[:, :3])
    with pytest.raises(InputError, match=r"a\.npy has 4 and .*b\.npy has 3"):
        pooled(dataset(tmp_path, ["a", "b"], "f/one"))


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (self.path,)


def test_a_bad_file_fails_its_own_case_and_runs_no_code(tmp_path):
    save(tmp_path / "f" / "good.npy")
    save(tmp_path / "f" / "nan.npy", BAG * np.nan)
    save(tmp_path / "f" / "trap.pt", Trap(str(tmp_path / "ran")))
    save(tmp_path / "f" / "object.npy", np.array([Trap(str(tmp_path / "ran"))]))
    for name in ("cut.h5", "junk.pt"):
        (tmp_path / "f" / name).write_bytes(b"junk")
    save(tmp_path / "f" / "huge.npy")
    os.truncate(tmp_path / "f" / "huge.npy", 9 * 1024**3)  # Sparse, so it takes no room.
    bad = ["nan", "trap", "object", "cut", "junk", "huge"]
    found = check(dataset(tmp_path, ["good", *bad, "absent"]))

    assert list(found.unreadable) == bad
    assert all(name in reason for name, reason in found.unreadable.items())
    assert list(found.missing) == ["absent"]
    assert not (tmp_path / "ran").exists()


def test_a_changed_file_is_pooled_again(tmp_path):
    path = tmp_path / "f" / "a.npy"
    save(path)
    pooled(dataset(tmp_path, ["a"]))
    before = path.stat()
    save(path, BAG + 1)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))

    np.testing.assert_array_equal(
        pooled(dataset(tmp_path, ["a"])).vectors["a"], BAG.mean(axis=0) + 1
    )


TABLE = pd.DataFrame({"id": ["007", "7"], "x": [0.5, np.nan], "y": [-2.25, 1e3], "label": [0, 1]})


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("f.csv", lambda path: TABLE.to_csv(path)),
        ("f.csv", lambda path: TABLE.to_csv(path, sep=";", decimal=",", na_rep="NA", index=False)),
        ("f.csv", lambda path: TABLE.set_index("id").rename_axis(None).to_csv(path)),
        ("f.xlsx", lambda path: TABLE.to_excel(path, index=False)),
        ("f.parquet", lambda path: TABLE.to_parquet(path)),
    ],
)
def test_feature_tables_leave_out_labels_and_count_empty_cells(name, write, tmp_path):
    write(tmp_path / name)
    data = dataset(tmp_path, ["007", "7"], name)

    np.testing.assert_array_equal(list(pooled(data).vectors.values()), TABLE[["x", "y"]])
    assert "1 empty feature cell" in str(check(data))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,x\na,high\n", r"row 2, column 'x': 'high' is not a number"),
        ("id;x\na;1,234\nb;0.5\n", "one decimal mark"),
        ('id,x\na,"1,200"\nb,950\n', "thousands or decimals"),
        ("id,x\na,1\na,2\n", "two rows for 'a'"),
        ("id,x,y\na,1,2\nb,1\n", "row 3 has 2 cells"),
    ],
)
def test_bad_feature_tables_name_the_cause(text, message, tmp_path):
    (tmp_path / "f.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        open_features(tmp_path / "f.csv")


@pytest.mark.parametrize("zarr_format", [2, 3])
def test_lazyslide_stores(zarr_format, tmp_path):
    import zarr

    def write(name, table, bag):
        store = zarr.open_group(tmp_path / "f" / f"{name}.zarr", mode="a", zarr_format=zarr_format)
        store.create_array(f"tables/{table}/X", data=bag, chunks=(2, 2))  # Where AnnData puts it.

    write("a.1", "uni_tiles", BAG)
    (tmp_path / "f" / "b.zarr").mkdir()
    data = dataset(tmp_path, ["a.1", "b"])
    np.testing.assert_array_equal(pooled(data).vectors["a.1"], BAG.mean(axis=0))
    assert (data.store.origin, list(pooled(data).failures)) == ({"encoder": "uni"}, ["b"])

    write("a.1", "conch_tiles", BAG + 1)
    with pytest.raises(InputError, match="conch_tiles, uni_tiles"):
        dataset(tmp_path, ["a.1"])
    chosen = pooled(dataset(tmp_path, ["a.1"], "f#conch_tiles"))
    np.testing.assert_array_equal(chosen.vectors["a.1"], BAG.mean(axis=0) + 1)


def test_a_missing_file_is_not_replaced_by_anothers_of_the_same_name(tmp_path):
    rows = [{"id": year, "slide": f"{year}\\1.svs"} for year in ("2021", "2022", "2023")]
    save(tmp_path / "f" / "2022" / "1.npy")
    assert [bool(case.features) for case in dataset(tmp_path, rows).cases] == [False, True, False]
