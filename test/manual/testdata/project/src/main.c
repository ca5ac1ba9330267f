static int answer = 42;
int main(void) { return answer != 42; }




// the end
