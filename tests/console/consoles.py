"""A real cluster, and a person at one of its consoles."""

import json
import os
import signal
import subprocess
from contextlib import contextmanager
from urllib.parse import urlsplit

import requests
import tomllib
from browsers import wait_until
from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys

from services import HELI


class Cluster:
    """A running `heli dev`."""

    def __init__(self, folder, binary):
        self.folder = folder
        self.binary = binary
        self.config = tomllib.loads((folder / "heli.toml").read_text())
        self.aggregator = self.config["aggregator"]["web_url"]
        self.decryptor = self.config["decryptor"]["web_url"]
        self.operator_token = self.config["aggregator"]["token"]
        self.results_token = self.config["aggregator"]["results_token"]
        self.decryptor_token = self.config["decryptor"]["token"]

    def heli(self, arguments, *more, check=True):
        """Runs a command with the config that has every token, and returns all that it prints."""
        command = [self.binary, *arguments.split(), *more]
        environment = {**os.environ, "HELI_CONFIG": str(self.folder / "heli.toml")}
        done = subprocess.run(
            command, env=environment, cwd=self.folder, capture_output=True, text=True
        )
        assert done.returncode == 0 or not check, done.stderr
        return (done.stdout if check else done.stdout + done.stderr).strip()

    def token(self, scope, population):
        return self.heli(f"token create {scope} --population {population}")

    def report(self, population, task, rows):
        (self.folder / "rows.csv").write_text(rows)
        self.heli(f"submit {task} --input rows.csv --population {population}")

    def apply(self, population, *flags, invitee="Shop"):
        """Has an owner sign up with a new invitation, and returns a way to ask again."""
        invitation = self.heli("invitation create", invitee)
        init = f"init {invitation} --population {population} --dir {population}"
        self.heli(init, *flags, check=False)
        return lambda: self.heli(init, *flags, check=False)


@contextmanager
def running(folder, *flags, binary=HELI):
    # Under root, PostgreSQL runs as another user, who must be able to reach the folder.
    for parent in folder.parents[:2]:
        parent.chmod(0o711)
    command = [binary, "dev", "--dir", folder, *flags]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as dev:
        try:
            assert dev.stdout.readline().startswith(b"export HELI_CONFIG")
            yield Cluster(folder, binary)
        finally:
            dev.send_signal(signal.SIGINT)


def session(console, *tokens):
    """A signed-in client that is no browser, and so can send anything."""
    client = requests.Session()
    client.trust_env = False
    client.headers["Origin"] = console
    for token in tokens:
        client.post(f"{console}/sign-in", {"token": token}).raise_for_status()
    return client


class Person:
    """Uses a console in Chromium, by the keyboard alone."""

    def __init__(self, driver):
        self.driver = driver
        self.console = None

    def sign_in(self, console, token, results_token=None):
        self.console = console
        self.driver.execute_cdp_cmd("Network.clearBrowserCookies", {})
        self.visit("/")
        if results_token:
            self.find("[name=results_token]").send_keys(results_token)
        self.find("[name=token]").send_keys(token)
        self.press("Sign in")

    def visit(self, path):
        self.driver.get(self.console + path)

    def find(self, selector):
        return self.driver.find_element(By.CSS_SELECTOR, selector)

    def find_all(self, selector):
        return self.driver.find_elements(By.CSS_SELECTOR, selector)

    def text(self, selector="main"):
        script = "return document.querySelector(arguments[0]).innerText"
        return self.driver.execute_script(script, selector)

    def path(self):
        return urlsplit(self.driver.current_url).path

    def type(self, name, text):
        field = self.find(f"[name={name}]")
        field.clear()
        field.send_keys(text)

    def press(self, label):
        """Presses Enter on the first link or button with this label, and awaits the next page."""
        self.driver.execute_script("window.isOld = true")
        self._control("a | //button", label).send_keys(Keys.ENTER)
        is_loaded = "return !window.isOld && document.readyState == 'complete'"
        wait_until(lambda: self.driver.execute_script(is_loaded))

    def confirm(self, label):
        self._control("summary", f"{label}…").send_keys(Keys.ENTER)
        self.press(label)

    def _control(self, tags, label):
        named = f"(//{tags})[normalize-space()={json.dumps(label, ensure_ascii=False)}]"
        return next(c for c in self.driver.find_elements(By.XPATH, named) if c.is_displayed())
