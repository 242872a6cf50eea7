import inspect
import pickle

import tasuki
from tasuki import Client, Ctx, NonRetryable, Retry, SyncClient, TasukiError


def public(cls):
    return {name for name in dir(cls) if not name.startswith("_")}


def test_the_package_exports_these_names():
    names = """App CellState Client Ctx DeadLetter Failure Node NonRetryable Port Record Relay Remote Retry
    RunOutcome RunState RunStep State SyncClient Tasklet TasukiError TimerFiring change"""
    names += " Entry Next Outcome RunningTask Signal Task TaskId TaskState Tx phase"
    assert sorted(tasuki.__all__) == sorted(names.split())
    assert all(hasattr(tasuki, name) for name in tasuki.__all__)


def test_ctx_offers_these_names():
    names = "apply attempt cancel_timer cancelled delete_cell emit idempotency_key is_consumed is_late key now"
    names += " abort_task inputs run_id set_event_timer set_timer signal skip start_task"
    assert public(Ctx) == set(names.split())


def test_both_clients_have_the_same_methods_and_parameters():
    methods = "advance call cells close create_relay dead_letters drain read redrive send send_many state"
    methods += " cancel_run get_run run start_run wait_run"
    methods += " abort abort_conversation append conversation_state entries execute get signal start wait wait_idle"
    assert public(SyncClient) == public(Client) - {"operations"} == {"admin", *methods.split()}
    for name in "__init__", *methods.split():
        ours, theirs = (inspect.signature(getattr(cls, name)) for cls in (Client, SyncClient))
        assert list(ours.parameters.values()) == list(theirs.parameters.values())
        assert str(ours.return_annotation).replace("AsyncIterator", "Iterator") == str(theirs.return_annotation)


def test_both_clients_have_the_same_admin_methods():
    ours, theirs = Client().admin, SyncClient().admin
    names = """add_schedule backup cell_history cells cluster compact_relay dead_letters delete_cell delete_conversation
    delete_relay describe_cell describe_relay drain_host drop_dead_letters drop_letters drop_node drop_reader hosts
    kinds next_ticks pause_relay relays release_cell remove_schedule resume_relay retry_letters retry_run retry_task
    returned_letters runs schedules skip_run status task_tree tasks why"""
    assert public(ours) == public(theirs) == set(names.split())
    for name in public(ours):
        signature = str(inspect.signature(getattr(ours, name))).replace("AsyncIterator", "Iterator")
        assert signature == str(inspect.signature(getattr(theirs, name)))


def test_the_default_retry_is_five_attempts():
    assert Retry() == Retry(attempts=5, initial_seconds=0.1, max_seconds=30)


def test_errors_can_cross_a_process_pool():
    for error in TasukiError("a.b", "text"), NonRetryable("why"):
        copy = pickle.loads(pickle.dumps(error))
        assert (copy.code, copy.message) == (error.code, error.message)
