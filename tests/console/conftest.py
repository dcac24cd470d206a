import pytest
from browsers import Browser
from consoles import Person, running


@pytest.fixture(scope="session")
def cluster(tmp_path_factory):
    with running(tmp_path_factory.mktemp("cluster"), "--example") as cluster:
        cluster.heli("terms publish")
        yield cluster


@pytest.fixture(scope="session")
def person(tmp_path_factory):
    browser = Browser("chromium", tmp_path_factory.mktemp("profile"))
    browser.driver.set_window_size(1200, 900)
    yield Person(browser.driver)
    browser.kill()
