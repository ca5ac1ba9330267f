open("report.xml", "w").write("<testsuite/>\n")
