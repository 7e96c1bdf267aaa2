from dataclasses import replace

from benchmarks.crashes import Trial, audit


def faults(outcome):
    return {fault for fault, count in audit(outcome).items() if count}


def test_kills_during_ingest_evaluation_and_delivery_lose_nothing_and_repeat_nothing(tmp_path):
    outcome = Trial(tmp_path, seed=1).run(2, ("evaluation", "delivery"))  # Ingest goes on during both.
    assert faults(outcome) == set()
    assert outcome.cut_short["delivery"] == 1
    assert len(outcome.alerts) >= outcome.breaches == 2

    # The audit can fail.
    rows, (kind, alert, _) = outcome.stored["labels"], outcome.heard[0]
    assert faults(replace(outcome, stored=outcome.stored | {"labels": rows[1:]})) == {"labels lost"}
    assert faults(replace(outcome, stored=outcome.stored | {"labels": rows + rows[:1]})) == {"labels counted twice"}
    assert faults(replace(outcome, accepted=outcome.accepted - {(kind, alert)})) == {"messages dropped"}
    assert faults(replace(outcome, heard=[*outcome.heard, (kind, alert, "msg_2")])) == {"messages under two ids"}
