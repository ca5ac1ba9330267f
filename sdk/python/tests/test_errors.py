import os

from shared import Case, answer

from kvitto import AuthError, Kvitto, LimitError, NotFoundError, PolicyError, TransportError, UsageError


class Errors(Case):
    def raises(self, kind, code, status, call, *args, **options):
        with self.assertRaises(kind) as caught:
            call(*args, **options)
        self.assertEqual((caught.exception.code, caught.exception.status), (code, status))
        return caught.exception

    def test_a_refusal_has_its_class_code_and_status(self):
        sandbox = self.sandbox()
        self.raises(AuthError, "unauthorized", 401, Kvitto(api_key="wrong").create)
        self.raises(NotFoundError, "no_sandbox", 404, Kvitto(api_key=os.environ["TEST_OTHER_KEY"]).get, sandbox.id)
        self.raises(NotFoundError, "no_sandbox", 404, self.client.get, f"{sandbox.id}/stats")
        self.raises(PolicyError, "ceiling", 403, self.client.create, allow_hosts=["example.invalid"])
        self.raises(UsageError, "usage", 400, sandbox.exec, [])
        self.raises(UsageError, "usage", None, sandbox.exec, ["echo", "\udc80"])
        self.raises(LimitError, "too_large", 413, sandbox.write_file, "big", bytes(20 << 20))

    def test_an_argument_that_would_be_misread_changes_nothing(self):
        sandbox = self.sandbox()
        sandbox.write_file("f", "old")
        for data in (None, {"a": 1}, "\ud800"):
            self.raises(UsageError, "usage", None, sandbox.write_file, "f", data)
        self.raises(UsageError, "usage", None, sandbox.read_file, "\ud800")
        self.raises(UsageError, "usage", None, sandbox.exec, "rm f", timeout_seconds=float("nan"))
        self.raises(UsageError, "usage", None, sandbox.exec, ["rm", "f", b"g"])
        self.raises(UsageError, "usage", 400, sandbox.exec, ["rm", "f", None])
        self.assertEqual(Kvitto(timeout_seconds=float("inf")).get(sandbox.id).read_file("f"), b"old")

    def test_bad_options_are_refused_before_any_request(self):
        self.raises(AuthError, "unauthorized", None, Kvitto, api_key="")
        self.raises(AuthError, "unauthorized", None, Kvitto, api_key="a\r\nb: c")
        self.raises(UsageError, "usage", None, Kvitto, timeout_seconds=0)
        self.raises(UsageError, "usage", None, self.client.create, idempotency_key="a\nb")
        self.raises(UsageError, "usage", None, Kvitto, "https://localhost", ca_file=f"{self.scratch()}/none")
        for url in ("", "unix:", "localhost:80", "https://me:pw@localhost", "https://[", "http://example.invalid"):
            self.raises(UsageError, "usage", None, Kvitto, url)

    def test_a_server_that_is_absent_silent_or_anothers(self):
        absent = Kvitto(f"unix:{self.scratch()}/none", retries=0)
        self.assertIn("kvitto serve", self.raises(TransportError, "connection", None, absent.whoami).hint)
        for said in (b"", answer(200, b"{}")[:-1]):
            self.raises(TransportError, "timeout", None, Kvitto(self.says(said), timeout_seconds=0.1).whoami)
        self.raises(TransportError, "connection", 404, Kvitto(self.says(answer(404, b"no"))).whoami)

    def test_a_creation_whose_answer_is_lost_makes_one_sandbox(self):
        with Kvitto(self.relay(lambda _, nth: nth == 1)).create(labels={"lost": "answer"}) as sandbox:
            self.assertEqual([made.id for made in self.client.sandboxes() if "lost" in made.labels], [sandbox.id])

    def test_a_command_is_never_repeated_and_a_cut_stream_is_an_error(self):
        made = self.sandbox()
        sandbox = Kvitto(self.relay(lambda data, _: b'"exit"' in data or b"END\n" in data)).get(made.id)
        self.raises(
            TransportError, "connection", None, sandbox.exec, "printf x >>count; (seq 100000; yes END | head -9999) >f"
        )
        self.assertEqual(made.read_file("count"), b"x")
        self.raises(TransportError, "connection", None, sandbox.read_file, "f")

    def test_a_body_that_is_shorter_than_announced_is_an_error(self):
        def serve(connection, _):
            connection.recv(1 << 16)
            connection.sendall(answer(200, b"a whole key")[:-1])

        self.raises(TransportError, "connection", None, Kvitto(self.listen(serve)).signers)

    def test_a_request_that_is_rate_limited_is_repeated(self):
        limited = answer(429, b'{"error":{"code":"rate_limited","message":"slow down","retry":true}}')
        url = self.says(limited, limited, answer(200, b"a key"))
        self.raises(LimitError, "rate_limited", 429, Kvitto(url, retries=0).signers)
        self.assertEqual(Kvitto(url).signers(), "a key")

    def test_tls_takes_a_certificate_that_is_trusted(self):
        url, key = os.environ["TEST_TLS_URL"], os.environ["TEST_TLS_KEY"]
        self.raises(TransportError, "connection", None, Kvitto(url, api_key=key).whoami)
        self.assertEqual(Kvitto(url, api_key=key, ca_file=os.environ["TEST_TLS_CA"]).run("printf ok").stdout, "ok")
