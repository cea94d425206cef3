"""The sink for an MQTT broker."""

import json
import logging
import ssl
import threading
import time
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import quote

from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.enums import CallbackAPIVersion, MQTTErrorCode
from paho.mqtt.reasoncodes import ReasonCode
from pydantic import Field, SecretStr

from rppg_engine.engine import RunError, Sink, Tick
from rppg_engine.nodes.network.addresses import is_loopback
from rppg_engine.nodes.records.payloads import Records
from rppg_engine.nodes.records.statuses import Status
from rppg_engine.nodes.sinks.devices import Devices
from rppg_engine.nodes.sinks.home_assistant import discovery_messages
from rppg_engine.nodes.sinks.mqtt_network import NetworkThread

log = logging.getLogger(__name__)

Topic = Annotated[str, Field(pattern=r"^[^#+$\x00][^#+\x00]*$", max_length=200)]
_KEEPALIVE_SECONDS = 10


class Mqtt(Sink):
    """Publishes records to an MQTT broker, and announces each source and zone to Home Assistant.

    Readings are neither retained nor queued: what is measured while the broker is away is lost and counted, so that
    an old reading never passes for a new one. The broker is retried for ever, and never stops the run.
    """

    host: Annotated[str, Field(pattern=r"^[\w.:-]+$")] = "127.0.0.1"
    """The broker's name or address."""
    port: Annotated[int, Field(ge=1, le=65535)] | None = None
    """By default 8883 with TLS, and 1883 without."""
    username: str | None = None
    """To log in with."""
    password: SecretStr | None = None
    """Write `${NAME}` to take it from the environment."""
    tls: bool | None = None
    """Encrypt, and verify the broker. By default on, except for a broker on this machine with no `ca_file`."""
    ca_file: Path | None = None
    """PEM file of the authority that signed the broker's certificate. By default the system's are trusted."""
    cert_file: Path | None = None
    """PEM file of this client's certificate, for a broker that asks for one."""
    key_file: Path | None = None
    """PEM file of its key, if `cert_file` does not hold it."""
    topic: Topic = "rppg"
    """The root of all topics. Give each run on a broker its own."""
    discovery_prefix: Topic | None = "homeassistant"
    """Where Home Assistant looks for devices. Null announces nothing."""
    stale_seconds: Annotated[float, Field(ge=1.5)] = 5.0
    """Seconds without a record after which a source is marked unavailable."""

    def __post_init__(self) -> None:
        if self.password and not self.username:
            raise ValueError("a password needs a username")
        if self.tls is False and (self.ca_file or self.cert_file):
            raise ValueError("certificates are for TLS, and tls is false")

    def open(self) -> None:
        tls = bool(self.ca_file or self.cert_file or not is_loopback(self.host)) if self.tls is None else self.tls
        self._port = self.port or (8883 if tls else 1883)
        self._status_topic = f"{self.topic}/status"
        self._announced: set[str] = set()
        self._devices: dict[str, Devices] = defaultdict(Devices)
        self._fresh_until: dict[str, float] = {}
        self._lock = threading.Lock()
        self._closing, self._answered = threading.Event(), threading.Event()
        self._problem: str | None = None
        self._flush_seconds = 0.25
        self._client = client = Client(CallbackAPIVersion.VERSION2)
        if tls:
            client.tls_set_context(self._tls_context())
        if self.username:
            client.username_pw_set(self.username, self.password.get_secret_value() if self.password else None)
        client.will_set(self._status_topic, "offline", qos=1, retain=True)
        client.on_connect, client.on_message = self._on_connect, self._on_status
        client.on_disconnect = lambda *_: self._report(self._problem or "the connection was lost")
        client.connect_async(self.host, self._port, _KEEPALIVE_SECONDS)
        self._network = NetworkThread(client, self._report)
        threading.Thread(target=self._expire_stale, name="mqtt-expiry", daemon=True).start()
        # A file's first records come at once, and should find the connection made.
        self._answered.wait(1.0)

    def process(self, tick: Tick, records: Records) -> None:
        topic = f"{self.topic}/{_level(tick.source)}"
        for row in records.rows:
            self._publish(f"{topic}/records", json.dumps(row))
        if not records.rows:
            return
        for zone, state in self._devices[tick.source].states(records.rows, tick.time).items():
            name = tick.source if zone is None else f"{tick.source} {zone}"
            self._publish_state(name, topic if zone is None else f"{topic}/zones/{_level(zone)}", state)

    def _publish_state(self, device: str, topic: str, state: dict[str, Any]) -> None:
        self._announce(device, topic, state)
        with self._lock:
            self._publish(f"{topic}/state", json.dumps(state))
            self._publish(f"{topic}/availability", "online" if state.get("status") == Status.OK else "offline")
            self._fresh_until[topic] = time.monotonic() + self.stale_seconds

    def finish(self, complete: bool) -> None:
        # A file's records come faster than a broker may take them. A run that is being stopped cannot wait.
        if complete:
            self._flush_seconds = _KEEPALIVE_SECONDS

    def close(self) -> None:
        self._closing.set()
        self._expire(float("inf"))
        with suppress(RuntimeError):  # Not connected: the will has spoken.
            self._client.publish(self._status_topic, "offline", qos=1, retain=True).wait_for_publish(
                self._flush_seconds
            )
        self._network.stop()
        if lost := self.counters["shed_broker_away"]:
            log.warning("MQTT broker %s:%d was away, so %d messages were not sent", self.host, self._port, lost)

    def _tls_context(self) -> ssl.SSLContext:
        try:
            context = ssl.create_default_context(cafile=self.ca_file)
            if self.ca_file:
                # From 3.13 on, Python asks for extensions that an authority made with `openssl req -x509` lacks.
                context.verify_flags &= ~ssl.VERIFY_X509_STRICT
            if self.cert_file:
                context.load_cert_chain(self.cert_file, self.key_file)
        except OSError as error:
            files = ", ".join(str(each) for each in (self.ca_file, self.cert_file, self.key_file) if each)
            raise RunError(f"cannot load {files}: {error.strerror}") from None
        return context

    def _publish(self, topic: str, text: str, retain: bool = False) -> bool:
        sent = self._client.is_connected()
        sent = sent and self._client.publish(topic, text, retain=retain).rc == MQTTErrorCode.MQTT_ERR_SUCCESS
        self.counters["shed_broker_away"] += not sent
        return sent

    def _announce(self, source: str, topic: str, row: dict[str, Any]) -> None:
        if self.discovery_prefix is None or topic in self._announced:
            return
        messages = discovery_messages(source, row, topic, self._status_topic, self.stale_seconds)
        if all(self._publish(f"{self.discovery_prefix}/{at}", json.dumps(each), retain=True) for at, each in messages):
            self._announced.add(topic)

    def _expire_stale(self) -> None:
        while not self._closing.wait(0.25):
            self._expire(time.monotonic())

    def _expire(self, now: float) -> None:
        with self._lock:
            for topic in [topic for topic, until in self._fresh_until.items() if until < now]:
                self._publish(f"{topic}/availability", "offline")
                del self._fresh_until[topic]

    def _on_connect(self, client: Client, _data: Any, _flags: Any, reason: ReasonCode, _properties: Any) -> None:
        if reason.is_failure:
            self._report(f"it refused the connection ({reason}); check username and password")
            return
        self.counters["reconnects"] += self._problem is not None
        # A broker that was restarted may have forgotten what it retained.
        self._problem, self._announced = None, set()
        client.publish(self._status_topic, "online", retain=True)
        client.subscribe(self._status_topic)
        self._answered.set()

    def _on_status(self, client: Client, _data: Any, message: MQTTMessage) -> None:
        """The will of an earlier connection may fire only after this one has said that it is online."""
        if message.payload != b"online" and not self._closing.is_set():
            client.publish(self._status_topic, "online", retain=True)

    def _report(self, problem: str) -> None:
        if problem != self._problem and not self._closing.is_set():
            log.warning("MQTT broker %s:%d: %s; retrying", self.host, self._port, problem, extra={"event": "broker"})
        self._problem = problem
        self._answered.set()


def _level(name: str) -> str:
    """Percent-escapes keep "/", "+" and "#" in a name from acting as topic syntax."""
    return quote(name, safe="", errors="replace")
