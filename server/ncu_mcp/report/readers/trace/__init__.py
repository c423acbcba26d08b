"""Nsight Systems traces, and our own table of one."""
