"""Headless Chromium, which can reach nothing but loopback."""

import os
import shutil

from selenium import webdriver
from selenium.webdriver.chrome.service import Service


def chromium(*more_flags, local_name=None):
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    flags = "headless disable-gpu disable-quic disable-component-update disable-dev-shm-usage"
    for flag in [*flags.split(), *more_flags] + ["no-sandbox"] * (os.geteuid() == 0):
        options.add_argument(f"--{flag}")
    mapped = f"MAP {local_name} 127.0.0.1, " if local_name else ""
    options.add_argument(f"--host-resolver-rules={mapped}MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
    return webdriver.Chrome(service=Service(shutil.which("chromedriver")), options=options)
