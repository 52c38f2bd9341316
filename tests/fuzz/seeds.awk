# Writes each node of a graph as a graph of its own, whose operands are inputs or, if they were, constants.
/^%/ {
    split($0, sides, " = ")
    count = split(sides[1], outputs, /(^|, )%[0-9]+: /)
    for (i = 2; i <= count; i++) {
        types[substr($1, 2) + i - 2] = outputs[i]
        constant[substr($1, 2) + i - 2] = sides[2] ~ /^constant/ && outputs[i] !~ /scale/
    }
    if (!match(sides[2], /^[a-z_]+\([^)]*\)/)) next
    op = substr(sides[2], 1, index(sides[2], "(") - 1)
    rest = substr(sides[2], RLENGTH + 1)
    operands = split(substr(sides[2], length(op) + 3, RLENGTH - length(op) - 3), read, ", %")
    file = to "." NR
    list = ""
    data = 0
    for (i = 1; i <= operands; i++) {
        type = types[read[i]]
        list = list (i > 1 ? ", %" : "%") (i - 1)
        if (constant[read[i]]) {
            strides = substr(type, index(type, "["))
            gsub(/[0-9]+/, "1", strides)
            print "data #" data ": " substr(type, 1, index(type, "[")) "100]" >file
            print "%" (i - 1) ": " type " = constant #" data++ " strides=" strides " offset=0" >file
        } else print "%" (i - 1) ": " type " = input \"" i "\"" >file
    }
    declared = "%" operands ": " outputs[2] (count > 2 ? ", %" (operands + 1) ": " outputs[3] : "")
    print declared " = " op "(" list ")" rest "\noutput \"y\" = %" operands >file
    close(file)
}
