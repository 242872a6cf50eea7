"""Clients with no controller, and clients that are closed."""

import asyncio

import pytest

from support.jobs import in_background
from tasuki import Client, SyncClient, TasukiError

REQUESTS = [
    lambda client: client.send("def", {"key": "a"}),
    lambda client: client.send_many("def", [{"key": "a"}]),
    lambda client: client.call("def", {"key": "a"}),
    lambda client: client.drain("def"),
    lambda client: client.state("def", "jobs", "a"),
]


def code_of(error):
    assert isinstance(error, TasukiError), repr(error)
    return error.code


async def codes_of(requests):
    return {code_of(error) for error in await asyncio.wait_for(asyncio.gather(*requests, return_exceptions=True), 30)}


def test_a_sync_client_says_that_there_is_no_controller_and_works_once_there_is(jobs, cluster):
    with SyncClient(cluster.address, connect_seconds=0.2) as client:
        for request in REQUESTS:
            error = in_background(request, client).exception(30)
            assert code_of(error) == "controller.unavailable"
            assert cluster.address in error.message and "not its --http" in error.message
        jobs.start()
        while error := in_background(client.drain, "def").exception(30):
            assert code_of(error) == "controller.unavailable"
        assert client.call("def", {"key": "a"})[0]["total"] == 1


async def test_a_client_says_that_there_is_no_controller(cluster):
    async with Client(cluster.address, connect_seconds=0.2) as client:
        assert await codes_of(request(client) for request in REQUESTS) == {"controller.unavailable"}


async def test_closing_a_client_fails_requests_that_wait_for_a_controller_and_later_ones(cluster):
    async with Client(cluster.address, connect_seconds=600) as client:
        waiting = [asyncio.create_task(request(client)) for request in REQUESTS]
        await asyncio.sleep(0.1)
    assert await codes_of(waiting) == {"client.closed"}
    assert await codes_of(request(client) for request in REQUESTS) == {"client.closed"}
    await client.close()


def test_closing_a_sync_client_fails_requests_in_flight_and_later_ones(jobs):
    jobs.start()
    client = jobs.client
    waiting = [in_background(client.call, "def", {"key": "a", "do": "wait"})]
    jobs.wait_for("start")
    waiting += [in_background(client.drain, "def"), in_background(list, client.read("def", follow=True))]
    client.state("def", "jobs", "b")
    client.close()
    waiting += [in_background(request, client) for request in REQUESTS]
    assert {code_of(future.exception(30)) for future in waiting} == {"client.closed"}


def test_a_call_that_times_out_is_not_cancelled(jobs):
    jobs.start()
    job = {"key": "a", "do": "wait"}
    with pytest.raises(TasukiError, match=r"call\.timeout"):
        jobs.client.call("def", job, timeout=0.1, id="slow")
    jobs.open()
    assert jobs.client.call("def", job, id="slow")[0]["total"] == 1
