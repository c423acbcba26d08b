"""The endings by which a report and the files beside it find each other."""

REPORT_SUFFIX = ".ncu-rep"
BINARY_SUFFIXES = (REPORT_SUFFIX, ".ncu-repz", ".nsight-cuprof-report")
RAW_CSV_SUFFIX = ".raw.csv"
