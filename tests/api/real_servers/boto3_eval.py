"""Evaluates a Python expression with boto3's clients for AWS_ENDPOINT_URL, and prints the result."""

import sys

import boto3
from botocore.config import Config

s3 = boto3.client("s3", config=Config(signature_version="s3v4"))
names = {"s3": s3, "sts": boto3.client("sts"), "argument": sys.argv[2]}
print(eval(sys.argv[1], names), end="")
