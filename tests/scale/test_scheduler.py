from driftline.domain.sources import Source
from driftline.domain.times import HOUR, SECOND
from driftline.engine.scheduler import OVERDUE_AFTER, LastVisit, Scheduler

OURS, THEIRS, KPI = Source("model", "a"), Source("model", "b"), Source("kpi", "orders")
DUE = LastVisit(seq=1, at=0, due=HOUR)


def test_another_replicas_source_is_taken_only_once_it_has_been_kept_waiting():
    scheduler, visits, late = Scheduler(), {OURS: DUE, THEIRS: DUE}, HOUR + OVERDUE_AFTER + SECOND
    assert scheduler.turn([OURS, THEIRS], {OURS}, visits, HOUR) == [OURS]
    assert scheduler.turn([OURS, THEIRS], {OURS}, visits, late) == [OURS, THEIRS]


def test_a_source_whose_replica_keeps_visiting_it_is_left_alone():
    scheduler = Scheduler()
    for now in range(0, 3 * OVERDUE_AFTER, OVERDUE_AFTER // 2):
        assert scheduler.turn([THEIRS, KPI], {KPI}, {THEIRS: LastVisit(1, now, now)}, now) == [KPI]


def test_a_kpi_waits_for_the_models_windows_but_not_for_ever():
    scheduler, visits = Scheduler(), {THEIRS: DUE, KPI: DUE}
    assert scheduler.turn([THEIRS, KPI], {KPI}, visits, HOUR) == []
    assert scheduler.turn([KPI], {KPI}, visits, HOUR + SECOND) == [KPI]
    assert scheduler.turn([THEIRS, KPI], {KPI}, visits, HOUR + OVERDUE_AFTER) == [KPI]
