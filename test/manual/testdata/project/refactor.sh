#!/bin/sh
sed -i s/answer/result/ src/main.c
echo renamed >NOTES
