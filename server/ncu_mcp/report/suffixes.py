"""The endings by which a report and the files beside it find each other."""

REPORT_SUFFIX = ".ncu-rep"
RAW_CSV_SUFFIX = ".raw.csv"
