"""The detector's constants."""


class T:
    FLAT = 288
    RES = 0.6
    RECENT = 1008
    RM = 4
    Q = 0.5
    RARE = 0.925
    COMMON = 0.85
    MARGIN = 1.7
    THRIFT = 0.2
    ALPHA = 0.02
    WIDEN = 2.0
    CAPM = 1.0
    CAP = 10.0
    CAPP = 0.5
    CAPT = 0.5
    LAG = 1.0
    CALM = 4
    CALMFOR = 10800.0
    SETTLE = 288
    SETTLED = 3.0
    MISFIT = 3.0
    CLOSE = 0.7
    REACH = 0.75
