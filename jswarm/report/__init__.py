"""Tables in; figures and pages out. Only the modules that draw import matplotlib."""
