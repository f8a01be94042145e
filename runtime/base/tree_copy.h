#pragma once

/*
 * Copies what one folder holds into another: folders, files with their times, links and hard links.
 * What is there already stays. It goes by path, so nobody may be changing either. Sets errno.
 */
int tree_copy(int from, int to);
