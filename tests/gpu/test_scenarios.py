"""What the simulator shows in CI holds on the real driver."""

import pytest

SKIPPED_SYNC = "cuStreamSynchronize:skip"


def test_doctor_finds_that_injection_works(cufault):
    run = cufault.bare(cufault.path, "doctor")
    assert run.status == 0, str(run)
    print(run.stdout, run.stderr)


@pytest.mark.parametrize(
    ("fault", "asserts", "verdict"),
    [
        (SKIPPED_SYNC, True, "caught"),
        (SKIPPED_SYNC, False, "missed"),
        ("cuGraphLaunch:skip", True, "unreached"),
    ],
)
def test_the_first_scenario(cufault, bundled, fault, asserts, verdict):
    scenario = [bundled("incidents"), "close::waits_for_its_stream", "--exact"]
    command = scenario if asserts else [bundled("close_unchecked")]
    run = cufault("run", "-f", fault, "--expect", "fail", "--", *command)
    assert (run.result["verdict"], run.status) == (verdict, int(verdict != "caught")), str(run)


def test_the_matrix_gives_the_simulators_verdicts(cufault, bundled):
    simulated, real = (
        cufault("matrix", "--driver", driver, "--jobs", "4", "--", bundled("incidents"))
        for driver in ("sim", "real")
    )
    expected = {(row["case"], row["test"]): row["verdict"] for row in simulated.results}
    differing = [
        f"{row['case']} / {row['test']}: {row['verdict']}, simulated {wanted}: {row['message']}"
        for row in real.results
        if row["verdict"] != (wanted := expected.get((row["case"], row["test"])))
    ]
    assert not differing, "\n".join(differing)
    assert len(real.results) == len(expected) >= 40
    assert real.status == 0, str(real)
    print(len(expected), "verdicts agree")


def test_the_driver_api_races_are_found_and_their_fixes_hold(cufault, bundled):
    run = cufault("shake", "--runs", "6", "--jobs", "4", "--", bundled("races"))
    wrong = [
        f"{row['test']}: {row['verdict']}: {row['message']}"
        for row in run.results
        if row["verdict"] != ("broke" if row["test"].endswith("buggy") else "tolerated")
    ]
    assert run.results and not wrong, "\n".join(wrong)
    print(len(run.results), "twins")


def test_conformance(cufault, bundled):
    suites = sorted(bundled("conformance").iterdir())
    outputs = [cufault.bare(suite).output() for suite in suites]
    assert any(" ... ok" in output for output in outputs), "no test ran"
    print(*(output.splitlines()[-1] for output in outputs), sep="\n")
