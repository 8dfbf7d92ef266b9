# cmake -DGRAPH=m.dtg -DSOURCE=m_dtg.c -DSYMBOL=m_dtg -P DtypecEmbedGraph.cmake, for dtypec_add_model.
file(READ "${GRAPH}" hex HEX)
string(REGEX REPLACE "(................................)" "\\1\n" hex "${hex}")
string(REGEX REPLACE "([0-9a-f][0-9a-f])" "0x\\1," bytes "${hex}")
file(WRITE "${SOURCE}" "#include \"${SYMBOL}.h\"\n\n"
                       "const unsigned char ${SYMBOL}[] = {\n${bytes}};\n"
                       "const size_t ${SYMBOL}_size = sizeof ${SYMBOL};\n")
