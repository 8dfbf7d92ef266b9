# A model repository that uses an installed dtypec. Its build fails on purpose: see README.md.
cmake_minimum_required(VERSION 3.20)
project(scoring LANGUAGES C)

find_package(dtypec 0.1 REQUIRED)

# Every configuration of every graph.
dtypec_check(dtypes FILES models/scorer.c models/training.c)

# One of them, as a library that holds the graph.
dtypec_add_model(scorer FILE models/scorer.c SET dtype=bf16)

add_executable(score score.c)
target_include_directories(score PRIVATE include)
target_link_libraries(score PRIVATE scorer)
