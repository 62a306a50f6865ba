"""Reads tables of tracks, which have a row for each point.

`reader` is the entry, and `goal_table` reads `data.goals`. `tracks` then takes a table through these modules in order:

1. `paths` lists the files that `data.path` stands for.
2. `files` splits each file into rows of text.
3. `layout` finds the header and the rows of data, and makes a DataFrame of text. `table` has helpers for that.
4. `columns` decides which column has which role.
5. `grouping` joins the files, and decides which rows belong to one track.
6. `order` finds the column of times, which `times` reads, and sorts each track's points.
7. `positions` converts the coordinates, which `numbers` reads, and moves points out of a map's walls.
8. `labels` finds each track's goal, candidates and subject.

Cells stay text until these modules convert them. pandas' own parsers are not used on the files, because they would
read the name 007 as 7 and a goal named NA as missing, and would lose the line numbers that errors give.
"""
