"""The life of a stream: registration, credentials, pulses and refusals."""

import grpc
import trustme
from google.protobuf import text_format

from conformance.hosts import APPS
from conformance.scripts import add
from support.cluster import wait_until
from tasuki_proto import schema
from tasuki_proto.v1 import host_pb2 as pb


def by_name(hello):
    """Its parts, in a form that does not depend on their order."""
    parts = {(type(part).__name__, part.name): part for part in (*hello.tasklets, *hello.relays, *hello.kinds)}
    for node in (node for relay in hello.relays for node in relay.nodes if node.HasField("handler")):
        assert hello.tasklets[node.handler].name == node.tasklet
        node.handler = 0
    return parts


def test_a_host_registers_the_app(host, wire):
    host.reattach()
    [hello] = wire.all(pb.Hello)
    found = by_name(pb.Hello.FromString(hello.SerializeToString()))
    expected = by_name(text_format.Parse((APPS / "hello.txtpb").read_text(), pb.Hello()))
    assert schema.key_type(found["Tasklet", "script"].input_schema, ["key"]) is schema.KeyType.TEXT
    for name, part in found.items():
        for field, _ in part.ListFields():
            if field.name == "state_codec":
                part.state_codec = "*"
            elif field.name == "input_schema" or (field.has_presence and not expected[name].HasField(field.name)):
                part.ClearField(field.name)
    assert found == expected


def test_an_idle_host_keeps_speaking(host, wire):
    wait_until(lambda: pb.AttachRequest() in wire.all(pb.AttachRequest), seconds=10)


def test_a_host_comes_back_after_an_error_that_is_not_about_its_registration(host, relay):
    script, old = relay("script"), host.stream()

    def end_with_an_error(response):
        host.tap.on_response = None
        response.Clear()
        response.error.code, response.error.message = "host.silent", "the suite made this up."

    host.tap.on_response = end_with_an_error
    script.call(add("a"))
    assert (script.items(), host.stream() != old) == (["a"], True)


def test_a_host_whose_registration_is_refused_exits_and_says_why(host):
    def spoil(request):
        for tasklet in request.hello.tasklets:
            tasklet.retry_attempts = 0

    host.tap.on_request = spoil
    host.tap.cut()
    assert host.wait(30) != 0
    assert "retry_attempts" in host.log


def test_a_host_uses_mutual_tls_and_exits_if_its_token_is_refused(rig, tmp_path):
    """Only a host that has got through the handshake can learn what the controller thinks of its token."""
    ca, wrong = trustme.CA(), "tasuki_" + "0" * 64
    server, client = ca.issue_cert("127.0.0.1"), ca.issue_cert("host")
    pair = server.private_key_pem.bytes(), server.cert_chain_pems[0].bytes()
    tls = grpc.ssl_server_credentials([pair], ca.cert_pem.bytes(), require_client_auth=True)
    pems = {"CA": ca.cert_pem, "CLIENT_CERT": client.cert_chain_pems[0], "CLIENT_KEY": client.private_key_pem}
    for name, pem in pems.items():
        pem.write_to_path(tmp_path / name)
    files = {f"TASUKI_{name}": tmp_path / name for name in pems}
    host = rig.launch(tls=tls, TASUKI_TOKEN=wrong, **files)
    assert host.wait(30) != 0
    assert "access.unauthenticated" in host.log and wrong not in host.log
