import gzip
import hashlib
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from me2vec_pipeline_tests.helpers import cli, events_of, free_port, icu_tables, refusal, write_eicu


@pytest.fixture
def mirror(tmp_path):
    """A local server with eICU-shaped tables, named and listed as PhysioNet's are."""
    folder = write_eicu(tmp_path / "served", *icu_tables(9))
    (folder / "medication.csv").write_text(
        "patientunitstayid,drugorderoffset,drugordercancelled,drugname,drughiclseqno\n1,5,No,a,\n"
    )
    for path in list(folder.iterdir()):
        path.with_name(f"{path.name.replace('Dx', 'dx')}.gz").write_bytes(
            gzip.compress(path.read_bytes())
        )
        path.unlink()
    sums = "".join(
        f"{hashlib.sha256(path.read_bytes()).hexdigest()} {path.name}\n"
        for path in folder.iterdir()
    )
    (folder / "SHA256SUMS.txt").write_text(sums)
    with ThreadingHTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder)
    ) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield folder, f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_a_damaged_download_is_discarded_and_can_be_resumed(mirror, tmp_path):
    folder, url = mirror
    fetch, good = (
        ("fetch", "eicu-demo", "--url", url, "--out", tmp_path / "out"),
        (folder / "treatment.csv.gz").read_bytes(),
    )
    (folder / "treatment.csv.gz").write_bytes(good[:-1])
    assert "treatment.csv.gz does not match its checksum" in refusal(*fetch)
    assert not list((tmp_path / "out").glob("*treatment*"))
    (folder / "treatment.csv.gz").write_bytes(good)
    cli(*fetch)
    assert events_of("eicu", tmp_path / "out") == events_of("eicu", folder)


def test_a_server_that_is_away(tmp_path):
    assert "failed" in refusal(
        "fetch", "eicu-demo", "--url", f"http://127.0.0.1:{free_port()}", "--out", tmp_path
    )
