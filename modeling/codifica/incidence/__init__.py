"""The yearly report: a register's incident cases as counts, rates and plots, on a page and in a workbook."""
