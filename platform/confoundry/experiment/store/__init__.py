"""The results folder and its copy on S3."""
