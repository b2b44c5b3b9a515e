#!/bin/sh
# Says whether a year is a leap year.
leap=no
[ $(($1 % 4)) = 0 ] && leap=yes
echo "$leap"
