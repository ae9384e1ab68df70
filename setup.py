from setuptools import find_packages, setup

setup(packages=find_packages(include=["sdrplug", "sdrplug.*"]) + find_packages("plugins"))
