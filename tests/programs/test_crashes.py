from dataclasses import replace

from benchmarks.crashes import PHASES, Trial, audit


def faults(outcome):
    return {fault for fault, count in audit(outcome).items() if count}


def test_a_kill_in_each_phase_loses_nothing_and_repeats_nothing(tmp_path):
    outcome = Trial(tmp_path, seed=1).run(kills=len(PHASES))
    assert faults(outcome) == set()
    assert outcome.cut_short["delivery"] == 1
    assert len(outcome.alerts) > outcome.breaches > 0

    # The audit can fail.
    rows, (kind, alert, _) = outcome.stored["labels"], outcome.heard[0]
    assert faults(replace(outcome, stored=outcome.stored | {"labels": rows[1:]})) == {"labels lost"}
    assert faults(replace(outcome, stored=outcome.stored | {"labels": rows + rows[:1]})) == {"labels counted twice"}
    assert faults(replace(outcome, accepted=outcome.accepted - {(kind, alert)})) == {"messages dropped"}
    assert faults(replace(outcome, heard=[*outcome.heard, (kind, alert, "msg_2")])) == {"messages under two ids"}
